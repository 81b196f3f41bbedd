"""EPL's data windows: which events enter and leave, and when."""
