"""What frit needs to know about any Python value. The extension imports these modules."""
