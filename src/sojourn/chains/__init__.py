"""The mathematics of a transition matrix, shared by every model that has one."""
