"""`simpy-exact`, the reference engine: one SimPy event for each message, timer and task step.

It states the semantics that the other engines must reproduce. So it uses only SimPy's public
interface, takes no shortcut, and repeats their scheduling and transport logic on purpose.
"""
