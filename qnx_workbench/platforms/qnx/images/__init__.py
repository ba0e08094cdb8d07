"""QNX images, built by the SDP's mkqnximage."""
