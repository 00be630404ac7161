"""`mindmeet view`: the progress, findings and episodes of a run that may still be going."""
