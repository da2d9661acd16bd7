"""Static allocation: give every interval of time an offset in one heap."""
