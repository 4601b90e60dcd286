# Samples are taken after timing.sustain_s seconds of load.
enabled: true
mode: sustained
