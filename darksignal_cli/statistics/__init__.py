"""What is measured on a map, and its bias and scatter over mocks."""
