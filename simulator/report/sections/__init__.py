"""What is said of a run. Every function here that is marked with `@section` is in the report."""
