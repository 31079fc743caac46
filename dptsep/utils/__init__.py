"""Helpers that every package may import: files, configs, devices, process pools and progress."""
