"""What a person is asked, who may answer, and what the answer covers."""
