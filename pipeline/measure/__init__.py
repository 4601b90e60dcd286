"""What is learnt from running a subject: timing, statistics, peaks."""
