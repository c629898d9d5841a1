"""Files: saved JSON documents, and the tables and settings that people type."""
