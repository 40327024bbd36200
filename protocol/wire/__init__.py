"""The msgpack encoding of values, and the MQTT packets and frames that carry them."""
