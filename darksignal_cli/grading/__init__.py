"""Gates, the controls, the audit, and one verdict for several regions and bins."""
