"""What a stored run says: its findings, risk groups and regions."""
