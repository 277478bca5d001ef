package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/legate-k8s/legate/internal/contract"
)

// GroupVersion is the apiVersion of every kind here.
var GroupVersion = schema.GroupVersion{Group: "legate.consul", Version: "v1alpha1"}

const (
	// AdoptAnnotation set to "true" takes over an object in Consul that has no owner.
	AdoptAnnotation = contract.Prefix + "adopt"
	// AdoptFromAnnotation takes over an object of the owner that it names.
	AdoptFromAnnotation = contract.Prefix + "adopt-from"
	// Finalizer holds a deleted object until its counterpart has left Consul.
	Finalizer = contract.Prefix + "remove-from-consul"
	// Ready is the condition that says whether Consul is as declared.
	Ready = "Ready"
)

// Status is what the controller last found.
type Status struct {
	// ID is what Consul calls the object: an ID, an accessor, a key, or node/service.
	ID string `json:"id,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Object is any of the kinds.
// +kubebuilder:object:generate=false
type Object interface {
	metav1.Object
	runtime.Object
	// KindName works where TypeMeta is empty, as it is after a typed read.
	KindName() string
	GetStatus() *Status
}

// List is a list of any of the kinds.
// +kubebuilder:object:generate=false
type List interface {
	metav1.ListInterface
	runtime.Object
}

// Kind describes one of the kinds.
// +kubebuilder:object:generate=false
type Kind struct {
	New     func() Object
	NewList func() List
	// ACL is true if whoever may create the kind can become root in Consul.
	ACL bool
}

// Kinds lists every kind.
var Kinds = []Kind{
	{func() Object { return new(ACLPolicy) }, func() List { return new(ACLPolicyList) }, true},
	{func() Object { return new(ACLRole) }, func() List { return new(ACLRoleList) }, true},
	{func() Object { return new(ACLToken) }, func() List { return new(ACLTokenList) }, true},
	{func() Object { return new(ExternalService) }, func() List { return new(ExternalServiceList) }, false},
	{func() Object { return new(PreparedQuery) }, func() List { return new(PreparedQueryList) }, false},
	{func() Object { return new(KeyValue) }, func() List { return new(KeyValueList) }, false},
}

// AddToScheme registers every kind.
func AddToScheme(scheme *runtime.Scheme) {
	for _, kind := range Kinds {
		scheme.AddKnownTypes(GroupVersion, kind.New(), kind.NewList())
	}
	metav1.AddToGroupVersion(scheme, GroupVersion)
}
