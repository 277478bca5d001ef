package expose

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/contract"
)

// settle gives a server's pod its address, or judges the one that it has.
func (r *Reconciler) settle(ctx context.Context, s *server, all []*server) report {
	switch {
	case s.problem != nil:
		return reportOf(s.problem)
	case s.pod == nil || s.pod.DeletionTimestamp != nil:
		return report{state: waiting}
	case !slices.ContainsFunc(s.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == contract.AdvertiseVolume }):
		return report{notInjected, fmt.Sprintf("this pod was created without legate's init container, so it advertises no outside address: "+
			"see that the namespace has the label %s=%s, then delete the pods, one at a time", contract.InjectLabel, contract.InjectEnabled)}
	}
	addresses, err := r.addresses(ctx, s)
	if err != nil {
		return reportOf(err)
	}
	want := r.ports(s.ordinal)
	want.IP, want.PodUID = addresses[0], string(s.pod.UID)

	var has contract.Advertisement
	if json.Unmarshal([]byte(s.pod.Annotations[contract.AdvertiseAnnotation]), &has) == nil && has.PodUID == want.PodUID {
		if describePorts(has) != describePorts(want) || !slices.Contains(addresses, has.IP) {
			return report{stale, fmt.Sprintf("this server advertises %s, but is now reached at %s: delete the pod, and its successor has the new address",
				describe(has), describe(want))}
		}
		return report{advertising, "advertises " + describe(has)}
	}

	if want.Join, err = r.peers(s, all); err != nil {
		return reportOf(err)
	}
	if err := r.remember(ctx, s.service, want.IP); err != nil {
		return reportOf(err)
	}
	switch err := r.annotate(ctx, s.pod, want); {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return report{state: waiting} // The change that got there first brings another pass.
	case err != nil:
		return reportOf(fmt.Errorf("annotating the pod: %w", err))
	}
	return report{advertising, "advertises " + describe(want)}
}

// peers lists where the others gossip, when the servers' own retry_join cannot know their ports.
func (r *Reconciler) peers(s *server, all []*server) (join []string, _ error) {
	if r.Settings.Type != config.ExposeByNodePort || !r.Settings.LAN() {
		return nil, nil
	}
	for _, peer := range all {
		if peer != s && peer.service != nil {
			join = append(join, net.JoinHostPort(peer.service.Spec.ClusterIP, strconv.Itoa(r.ports(peer.ordinal).SerfLANPort)))
		}
	}
	if len(join) == 0 && len(all) > 1 {
		return nil, errors.New("no other server has a Service to join it by: see their events")
	}
	return join, nil
}

// annotate holds for this version of the pod alone, so that a stale cache never changes an address.
func (r *Reconciler) annotate(ctx context.Context, pod *corev1.Pod, a contract.Advertisement) error {
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	patch := annotationPatch(metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion, Annotations: map[string]string{
		contract.AdvertiseAnnotation: string(text), contract.AdvertiseIPAnnotation: a.IP,
	}})
	_, err = r.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func annotationPatch(meta metav1.ObjectMeta) []byte {
	patch, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: meta}) //nolint:errchkjson // Only strings.
	return patch
}

func describe(a contract.Advertisement) string { return a.IP + " (" + describePorts(a) + ")" }

func describePorts(a contract.Advertisement) string {
	text := fmt.Sprint("RPC ", a.ServerPort)
	if a.SerfLANPort != 0 {
		text += fmt.Sprint(", LAN ", a.SerfLANPort)
	}
	if a.SerfWANPort != 0 {
		text += fmt.Sprint(", WAN ", a.SerfWANPort)
	}
	return text
}
