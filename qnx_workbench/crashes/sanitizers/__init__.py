"""Reads the reports of ASan, LSan, UBSan and TSan."""
