"""The record of each session, and the quota on what is stored."""
