"""The Device protocol, allocations and arguments; cuda/ and host/ are the two devices."""
