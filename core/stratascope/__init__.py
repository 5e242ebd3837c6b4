"""Stratascope: what in a tumour's spatial organisation goes with patient outcome."""
