"""What a researcher sets going: a run, a fork, a judging, a training, an evolution or an export."""
