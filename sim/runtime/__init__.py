"""The parts from which engines are composed, and the interface between them and the coordinator."""
