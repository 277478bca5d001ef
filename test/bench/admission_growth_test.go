package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"testing"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/test/harness"
)

// A growth adds one item to a pod.
type growth struct {
	what   string
	counts []int
	add    func(pod *corev1.Pod, name string)
}

// Each goes up to about the 7 MiB limit, or to the limit of 10,000 containers.
var growths = []growth{
	{"variables", []int{100, 1000, 10_000, 150_000}, func(pod *corev1.Pod, name string) {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: name, Value: "some-value"})
	}},
	{"containers", []int{10, 100, 1000, 9999}, func(pod *corev1.Pod, name string) {
		container := pod.Spec.Containers[0]
		container.Name = name
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	}},
	{"annotations", []int{100, 1000, 10_000, 150_000}, func(pod *corev1.Pod, name string) {
		pod.Annotations["example.com/"+name] = "some-value"
	}},
}

// BenchmarkGrowth shows linear cost as a steady ratio to json.Valid, and as
// steady bytes allocated for each byte of request.
func BenchmarkGrowth(b *testing.B) {
	legate, stock := legateHandler(b), stockHandler()
	small := samplePod(b, "small")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "growing\tcount\trequest\tstock\tlegate\tlegate/json.Valid\tallocated/request\t")
	for _, growth := range growths {
		for _, count := range growth.counts {
			var pod corev1.Pod
			if err := json.Unmarshal(small, &pod); err != nil {
				b.Fatal(err)
			}
			pod.Annotations = map[string]string{}
			for i := range count {
				growth.add(&pod, "item-"+strconv.Itoa(i))
			}
			review := admissionReview(b, harness.Must(json.Marshal(&pod))(b))
			costs := interleave(5, admitting(b, stock, review), admitting(b, legate, review), func() { json.Valid(review) })
			_, _ = fmt.Fprintf(table, "%s\t%d\t%d KB\t%d µs\t%d µs\t%.1f\t%.1f\t\n", growth.what, count, len(review)/1000,
				costs[0].time.Microseconds(), costs[1].time.Microseconds(),
				float64(costs[1].time)/float64(costs[2].time), float64(costs[1].bytes)/float64(len(review)))
		}
	}
	_ = table.Flush()
	b.ReportMetric(0, "ns/op")
}
