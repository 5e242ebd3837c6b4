"""Statistics on stored results. The patient is the unit of every test."""
