"""What both studies need: data lookup, the cache, safe writes, devices and records."""
