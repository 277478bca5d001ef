package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"text/tabwriter"
)

func BenchmarkAdmission(b *testing.B) {
	legate, stock := legateHandler(b), stockHandler()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "pod\trequest\tstock\tlegate\tjson.Valid\tlegate/stock\ttarget\tjson.Valid/stock\tstock allocs\tlegate allocs\t")
	for _, sample := range []struct {
		name   string
		target float64
	}{{"small", 1.0 / 6}, {"typical", 0.1}, {"huge", 0.1}} {
		review := admissionReview(b, samplePod(b, sample.name))
		costs := interleave(31, admitting(b, stock, review), admitting(b, legate, review), func() { json.Valid(review) })
		ratio := func(i int) float64 { return float64(costs[i].time) / float64(costs[0].time) }
		_, _ = fmt.Fprintf(table, "%s\t%.1f KB\t%d µs\t%d µs\t%d µs\t%.3f\t%.3f\t%.3f\t%d\t%d\t\n", sample.name, float64(len(review))/1000,
			costs[0].time.Microseconds(), costs[1].time.Microseconds(), costs[2].time.Microseconds(),
			ratio(1), sample.target, ratio(2), costs[0].allocs, costs[1].allocs)
		b.ReportMetric(ratio(1), sample.name+"/stock")
	}
	_ = table.Flush()
	b.ReportMetric(0, "ns/op")
}
