"""IRT-LED: severities from the motor exam, and the course of the dose that they predict (Chae and colleagues)."""
