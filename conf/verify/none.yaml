# No check: cases end as not_verified.
enabled: false
