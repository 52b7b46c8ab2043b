"""OpenCL's drivers, their devices, and the events in their memory."""
