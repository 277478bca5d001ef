package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PreparedQuery is a Consul prepared query, or a template of them.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=legate
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Service,type=string,JSONPath=`.spec.service.name`
// +kubebuilder:printcolumn:name=ID,type=string,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type PreparedQuery struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   PreparedQuerySpec `json:"spec"`
	Status Status            `json:"status,omitempty"`
}

// PreparedQuerySpec is served as NAME.query.consul.
type PreparedQuerySpec struct {
	// Name is the query's name in Consul. The default is metadata.name.
	// A template with the name "" catches every query that nothing else matches.
	Name     *string        `json:"name,omitempty"`
	Template *QueryTemplate `json:"template,omitempty"`
	Service  QueryService   `json:"service"`
	// DNSTTL is a duration.
	DNSTTL string `json:"dnsTTL,omitempty"`
}

// QueryTemplate makes the name a prefix, and fills ${...} in the service's fields.
type QueryTemplate struct {
	// +kubebuilder:validation:Enum=name_prefix_match
	Type string `json:"type,omitempty"`
	// Regexp supplies ${match(N)}.
	Regexp          string `json:"regexp,omitempty"`
	RemoveEmptyTags bool   `json:"removeEmptyTags,omitempty"`
}

// QueryService says which instances a query returns.
type QueryService struct {
	Name string `json:"name"`
	// Tags must all be present, or absent if they start with "!".
	Tags        []string          `json:"tags,omitempty"`
	NodeMeta    map[string]string `json:"nodeMeta,omitempty"`
	ServiceMeta map[string]string `json:"serviceMeta,omitempty"`
	// OnlyPassing leaves out instances with a warning, too.
	OnlyPassing    bool     `json:"onlyPassing,omitempty"`
	IgnoreCheckIDs []string `json:"ignoreCheckIDs,omitempty"`
	// Near sorts by distance from a node, _agent or _ip.
	Near     string        `json:"near,omitempty"`
	Connect  bool          `json:"connect,omitempty"`
	Failover QueryFailover `json:"failover,omitempty"`
}

// QueryFailover lists the datacenters to ask when no instance here is healthy.
type QueryFailover struct {
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	NearestN    int32    `json:"nearestN,omitempty"`
	Datacenters []string `json:"datacenters,omitempty"`
}

// PreparedQueryList is a list of PreparedQuery.
// +kubebuilder:object:root=true
type PreparedQueryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PreparedQuery `json:"items"`
}

// KindName implements Object.
func (*PreparedQuery) KindName() string { return "PreparedQuery" }

// GetStatus implements Object.
func (o *PreparedQuery) GetStatus() *Status { return &o.Status }
