"""Ways to withstand an attack, and to notice one."""
