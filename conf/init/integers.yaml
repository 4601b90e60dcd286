# Whole numbers from init.min to init.max; each type has a default range.
kind: integers
