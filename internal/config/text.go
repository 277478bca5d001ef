package config

// Parse reads and validates values that are not in a file, such as those in the chart's ConfigMap.
func Parse(text string) (*Values, error) { return parse(text) }
