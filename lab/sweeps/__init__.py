"""Many runs from one definition: in parallel, resumable, as tables and as a plot."""
