"""What each process of a program does, and what can happen before what or at once."""
