"""From the names and settings of a study to its arms, with their ids."""
