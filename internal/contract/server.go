package contract

import (
	"strconv"
	"strings"
)

// Annotations that the controller writes on an exposed server's pod, both at once.
const (
	// AdvertiseAnnotation holds an Advertisement, as JSON.
	AdvertiseAnnotation = Prefix + "advertise"
	// AdvertiseIPAnnotation holds the outside address alone, for a variable or a person.
	AdvertiseIPAnnotation = Prefix + "advertise-ip"
)

// Where the init container of an exposed server finds AdvertiseAnnotation.
const (
	AdvertiseVolume = "consul-advertise"
	AdvertiseDir    = "/consul/advertise"
	AdvertiseFile   = AdvertiseDir + "/address"
)

// The ports that only servers have.
const (
	ServerPort    = 8300
	GossipWANPort = 8302
)

// AdvertisementVersion changes when an older init container would misread one.
const AdvertisementVersion = 1

// Advertisement is where one server is reached from outside its cluster. An
// agent advertises the ports that it listens on, so these are both.
type Advertisement struct {
	Version int `json:"version"`
	// PodUID keeps a copy on another pod, as from a backup, from being believed.
	PodUID     string `json:"podUID"`
	IP         string `json:"ip"`
	ServerPort int    `json:"serverPort"`
	// A pool that is not exposed has no port.
	SerfLANPort int `json:"serfLANPort,omitempty"`
	SerfWANPort int `json:"serfWANPort,omitempty"`
	// Join lists the other servers, if their LAN ports are not the usual one.
	Join []string `json:"join,omitempty"`
}

// Ordinal returns a pod's number in a StatefulSet, if its name is one of that set's.
func Ordinal(statefulSet, pod string) (int, bool) {
	suffix, ok := strings.CutPrefix(pod, statefulSet+"-")
	ordinal, err := strconv.Atoi(suffix)
	return ordinal, ok && err == nil && ordinal >= 0 && strconv.Itoa(ordinal) == suffix
}
