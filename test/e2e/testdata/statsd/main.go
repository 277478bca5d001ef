// Command statsd prints the first packet that arrives at statsd's port on localhost.
package main

import (
	"fmt"
	"log"
	"net"
	"time"
)

func main() {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8125})
	if err != nil {
		log.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
	packet := make([]byte, 64<<10)
	n, err := conn.Read(packet)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", packet[:n])
}
