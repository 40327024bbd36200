"""Reliable frame streams between nodes, over an MQTT broker."""
