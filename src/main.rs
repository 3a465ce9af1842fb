fn main() {
    nightdesk::tools::helper::intercept();
}
