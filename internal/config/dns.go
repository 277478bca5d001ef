package config

// DNS is the Service through which the cluster's DNS reaches the node agents.
type DNS struct {
	Enabled Switch `json:"enabled"`

	Type        ChartOnly `json:"type"`
	ClusterIP   ChartOnly `json:"clusterIP"`
	Annotations ChartOnly `json:"annotations"`
	TokenKey    ChartOnly `json:"tokenKey"`
}

// DNSEnabled reports whether the node agents answer the cluster's DNS.
func (v *Values) DNSEnabled() bool {
	if v.DNS.Enabled == nil {
		return v.Global.Enabled && v.ClientEnabled()
	}
	return *v.DNS.Enabled
}

func (v *Values) checkDNS(c *checker) {
	c.that(!v.DNSEnabled() || v.ClientEnabled(), "dns.enabled needs the node agents, which give the answers: set client.enabled too")
}
