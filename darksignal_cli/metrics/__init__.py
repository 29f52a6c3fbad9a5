"""What a corrected map kept, lost and gained."""
