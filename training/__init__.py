"""How `local/practice` is made, and the experiment that trains its moderator."""
