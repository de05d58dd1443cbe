def diagnose(subject, link, found, failed=None):
    return found
