"""What the bed itself runs on a device: fill, compare, checksum, guards, transfer."""
