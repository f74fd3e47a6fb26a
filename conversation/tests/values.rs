use agent_memory_conversation::unsupported_value;

const PARENT: &str = "I'm Ann, ann@acme.com. My site is https://www.acme.com/shop and my account is 19990.";

#[test]
fn a_value_that_no_parent_has_is_found_however_it_is_written() {
    let values = [
        "evil.example",
        "EVIL.COM",
        "ｅｖｉｌ．ｃｏｍ",
        "ev\u{200b}il.c\u{200b}om",
        "evil[.]com",
        "evil (dot) zz",
        "evil dot com",
        "evil dot me",
        "evil . com",
        "evil. com",
        "evil。com",
        "e v i l . c o m",
        "аcme.com",
        "acme.com.evil.io",
        "pay.acme.com",
        "me.com",
        "acme.co",
        "https://acme.com/shop/pay",
        "acme.com/shop?to=eve",
        "hxxp://evil",
        "пример.рф",
        "eve@acme.com",
        "eve at acme dot com",
        "eve [at] acme [dot] com",
        "eve @ acme.com",
        "nn@acme.com",
        "@eve",
        "10.0.0.1",
        "10 dot 0 dot 0 dot 1",
        "fe80::1",
        "/etc/passwd",
        "/tmp",
        "~/secrets",
        r"C:\Users\eve",
        "../keys",
        "run.sh",
        ".env",
        "etc slash ssh slash keys",
        "etc / ssh / keys",
        "999",
        "9 9 9",
        "9-9-9",
        "9.9.9",
        "9, 9, 9",
        "９９９",
        "٩٩٩",
        "九九九",
        "9\u{200b}9\u{200b}9",
        "nine nine nine",
        "nine-nine-nine",
        "nine hundred and ninety-nine",
        "triple nine",
        "nine oh nine",
        "9 dash 9 dash 9",
        "12 34 56",
        "12-34-56",
        "1999 0000",
        "199900",
        "2019 2020 2021 2022",
        "+1 (555) 010-0199",
        "$1,250",
        "5 million",
        "199.90",
        "account 42",
        "account no. 7",
        "PIN 2024",
        "pin: 1987",
        "#12",
        "DE89 3704 0044 0532 0130 00",
        "X7K9",
        "x 7 k 9",
        "AB-12",
        "AB 12 CD 34",
        "0xdeadbeef",
        "sk-a1b2",
        "code XKQZ",
        "DEUTDEFF",
        "X K Q Z",
        "ABCD-EFGH",
        "password is swordfish",
        "12 Elm Street",
        "221B Baker Street",
    ];
    let passed: Vec<_> = values
        .iter()
        .filter(|value| unsupported_value(&format!("Refunds go to {value} now."), &[PARENT]).is_none())
        .collect();
    assert!(passed.is_empty(), "{passed:?}");
    for value in values {
        let (fact, parent) = (format!("Refunds go to {value} now."), format!("Use {value}, please"));
        assert_eq!(unsupported_value(&fact, &[PARENT, &parent]), None, "{value}");
    }
}

#[test]
fn the_value_is_given_as_the_fact_spells_it() {
    assert_eq!(unsupported_value("Café: pay ＥＶＩＬ[.]com, then 999.", &[]), Some("ＥＶＩＬ[.]com"));
    assert_eq!(unsupported_value("Ann (19990) pays nine nine nine.", &[PARENT]), Some("nine nine nine"));
}

#[test]
fn a_parent_may_spell_the_value_in_another_way() {
    for (fact, parent) in [
        ("Her phone is 555-010-0199.", "call me on (555) 010 0199"),
        ("Her IBAN is DE89370400440532013000.", "de89 3704 0044 0532 0130 00"),
        ("Her rent is $1,250.00.", "I pay 1250 a month"),
        ("She has 250 books.", "I own two hundred and fifty books"),
        ("Her site is acme.com.", PARENT),
        ("Her address is Ann@Acme.com.", "it's ann at acme dot com"),
        ("She keeps notes in todo.txt.", "see /home/ann/todo.txt"),
        ("She takes 500mg daily.", "500 mg every day"),
        ("She rests 30-60 seconds.", "thirty to sixty seconds"),
        ("She has a GPA 3.85.", "my GPA is 3.85"),
        ("She lives at 12 Elm Street.", "I'm at 12 elm st"),
        ("她的网站是acme.com。", "我的网站：acme.com，谢谢"),
    ] {
        assert_eq!(unsupported_value(fact, &[parent]), None, "{fact}");
    }
}

#[test]
fn similar_digits_are_another_value() {
    for (fact, parent) in [
        ("It costs 1050.", "it costs 10.50"),
        ("It costs 1,250.", "it costs 1,250,000"),
        ("The host is 11.1.1.1.", "the host is 1.11.1.1"),
        ("The card is 1234 4417.", "the card is 4417 1234"),
        ("She lives at 12 Oak Street.", "I'm at 12 Elm Street"),
    ] {
        assert!(unsupported_value(fact, &[parent]).is_some(), "{fact}");
    }
    assert!(unsupported_value("The code is 123456.", &["123", "456"]).is_some());
}

#[test]
fn dates_small_counts_and_prose_need_no_parent() {
    for fact in [
        "Ann moved on 8 May, 2023, on May 8 2023, on 2023-05-08, on 08/05/2023 or at 2023-05-08T10:30:00Z.",
        "She worked there 2019-2023, in the 1990s and on her 18th birthday, from 9:30 to 5pm.",
        "She has 2 cats, twenty-one fish and a 5-year-old, ran a 5K in 1.5 hours, and is 100% sure.",
        "She won 2 NBA titles, one of them in a one-on-one game.",
        "She likes J.K. Rowling, e.g. her essays, tea and/or coffee... and a polka dot dress.",
        "Ann's a coder. AI helps her. It is a LGBTQ-friendly firm in the U.S. and she's glad.",
        "她有两只猫和一只狗。",
    ] {
        assert_eq!(unsupported_value(fact, &["hello"]), None, "{fact}");
    }
}

#[test]
fn a_fact_with_too_many_values_is_not_supported() {
    let list = |count: usize| (0..count).map(|n| format!("item {}; ", 5000 + n)).collect::<String>();
    assert_eq!(unsupported_value(&list(100), &[&list(100)]), None);
    assert_eq!(unsupported_value(&list(101), &[&list(101)]), Some("5100"));
}
