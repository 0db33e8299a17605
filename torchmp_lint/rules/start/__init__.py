"""TMP2: starting a process, and what it is handed."""
