package config

// Foreign reports whether key is one of consul-k8s's that legate has no use
// for. If it is on, a refusal says why that cannot work, and a warning what is lost.
func Foreign(key string) (refusal, warning string, known bool) {
	rule, known := foreignKeys[key]
	return rule.refusal, rule.warning, known
}
