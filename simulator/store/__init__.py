"""The run folder: its journals, tables and manifest, and the migrations of earlier formats."""
