"""What the data means: the warehouse tables, the concept dictionary and the layouts of each source."""
