"""What tests of several areas share. An area's own driver stays in its folder."""
