"""Running an export on a device."""
