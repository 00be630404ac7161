"""A tutor, and a learner whose preference and level are hidden."""
